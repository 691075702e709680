// Range filter, transform and voxel centroids by Thrust's algorithms, behind a C interface.
// Buffers and temporaries are reused, and the host waits only where it needs a count.

#include <cuda_runtime.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "thrust_memory.cuh"
#include "thrust_steps.cuh"

namespace {

enum Mark { kStart, kUpload, kFilter, kTransform, kKey, kSort, kReduce, kDownload, kMarks };

std::string last_error;

}  // namespace

class Peer {
 public:
  explicit Peer(const Job& job)
      : job_(job),
        bytes_(device_array<std::uint8_t>(std::size_t(job.count) * job.step)),
        points_(device_array<float4>(job.count)),
        keys_(device_array<std::uint64_t>(job.count)),
        order_(device_array<int>(job.count)),
        sums_(device_array<Sum>(job.count)),
        result_(pinned_array<float4>(job.count)) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    for (cudaEvent_t& event : events_) check(cudaEventCreate(&event));
  }

  ~Peer() {
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    cudaStreamDestroy(stream_);
  }

  const float4* result() const { return result_.get(); }

  int run(const std::uint8_t* data, float* stage_ms) {
    return job_.key_bits == 32 ? run_with<std::uint32_t>(data, stage_ms)
                               : run_with<std::uint64_t>(data, stage_ms);
  }

 private:
  template <typename Key>
  int run_with(const std::uint8_t* data, float* stage_ms) {
    const auto policy = thrust::cuda::par_nosync(temporaries_).on(stream_);
    const auto mark = [&](Mark done) {
      if (stage_ms) check(cudaEventRecord(events_[done], stream_));
    };
    float4* points = points_.get();
    Key* keys = reinterpret_cast<Key*>(keys_.get());
    int* order = order_.get();
    Sum* sums = sums_.get();

    mark(kStart);
    check(cudaMemcpyAsync(bytes_.get(), data, std::size_t(job_.count) * job_.step,
                          cudaMemcpyHostToDevice, stream_));
    mark(kUpload);
    const auto decoded = thrust::make_transform_iterator(thrust::counting_iterator<int>(0),
                                                         Decode{bytes_.get(), job_});
    const int kept =
        thrust::remove_copy_if(policy, decoded, decoded + job_.count, points, OutOfRange{job_}) -
        points;
    mark(kFilter);
    thrust::transform(policy, points, points + kept, points, Move{job_});
    mark(kTransform);
    thrust::transform(policy, points, points + kept, keys, KeyOf<Key>{job_});
    thrust::sequence(policy, order, order + kept);
    mark(kKey);
    thrust::sort_by_key(policy, keys, keys + kept, order);  // indices move faster than points
    mark(kSort);
    const auto terms = thrust::make_transform_iterator(order, Gather{points});
    const int voxels =
        thrust::reduce_by_key(policy, keys, keys + kept, terms, thrust::make_discard_iterator(),
                              sums, Same<Key>{}, Add{}).second - sums;
    thrust::transform(policy, sums, sums + voxels, points, Mean{});
    mark(kReduce);
    check(cudaMemcpyAsync(result_.get(), points, voxels * sizeof(float4), cudaMemcpyDeviceToHost,
                          stream_));
    mark(kDownload);
    check(cudaStreamSynchronize(stream_));

    for (int stage = 0; stage_ms && stage < kMarks - 1; ++stage) {
      check(cudaEventElapsedTime(&stage_ms[stage], events_[stage], events_[stage + 1]));
    }
    return voxels;
  }

  Job job_;
  Array<std::uint8_t> bytes_;
  Array<float4> points_;
  Array<std::uint64_t> keys_;
  Array<int> order_;
  Array<Sum> sums_;
  Array<float4> result_;
  CachedAllocator temporaries_;
  cudaStream_t stream_{};
  cudaEvent_t events_[kMarks]{};
};

extern "C" {

const char* thrust_peer_error() { return last_error.c_str(); }

Peer* thrust_peer_open(const Job* job) try {
  return new Peer(*job);
} catch (const std::exception& error) {
  last_error = error.what();
  return nullptr;
}

void thrust_peer_close(Peer* peer) { delete peer; }

// x, y, z and the extra field of each voxel, in pinned memory, until the next run.
const float4* thrust_peer_result(const Peer* peer) { return peer->result(); }

// Returns the number of voxels, or -1. `stage_ms` is null, or receives the seven stages' times.
int thrust_peer_run(Peer* peer, const std::uint8_t* data, float* stage_ms) try {
  return peer->run(data, stage_ms);
} catch (const std::exception& error) {
  last_error = error.what();
  return -1;
}

}  // extern "C"
