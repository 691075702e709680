// A driver with its consumer, a relay and a PCL node, behind a C interface for benchmarks/hop.py.
// Each runs until SIGTERM. Lists of topics are separated by spaces.

#include <dlfcn.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <iterator>
#include <map>
#include <sensor_msgs/msg/camera_info.hpp>
#include <sensor_msgs/msg/image.hpp>
#include <sensor_msgs/msg/laser_scan.hpp>
#include <sensor_msgs/msg/point_cloud2.hpp>
#include <sstream>
#include <vector>

#include "hop_ros.hpp"
#include "pcl_peer.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using sensor_msgs::msg::CameraInfo;
using sensor_msgs::msg::Image;
using sensor_msgs::msg::LaserScan;
using sensor_msgs::msg::PointCloud2;

constexpr auto kLostAfter = 1s;

volatile std::sig_atomic_t stopped = 0;

template <class Run>
int until_stopped(const char* name, Run run) try {
  std::signal(SIGTERM, [](int) { stopped = 1; });
  std::signal(SIGINT, [](int) { stopped = 1; });
  Node node(name);
  run(node);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", name, error.what());
  return 1;
}

std::vector<std::string> words(const char* text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::int64_t stamp_ns(const std_msgs::msg::Header& header) {
  return header.stamp.sec * std::int64_t{1'000'000'000} + header.stamp.nanosec;
}

// The frames that the driver has sent and whose answers are not all in, by their stamps.
class Pending {
 public:
  explicit Pending(size_t outputs) : outputs_(outputs) {}

  void sent(std::int64_t stamp) { frames_[stamp] = {Clock::now(), outputs_, 0}; }

  // After a frame's last answer, prints the milliseconds since it was sent and the answers' bytes.
  void answered(const std_msgs::msg::Header& header, size_t bytes) {
    const auto found = frames_.find(stamp_ns(header));
    if (found == frames_.end()) return;
    Frame& frame = found->second;
    frame.bytes += bytes;
    if (--frame.awaited) return;
    const std::chrono::duration<double, std::milli> taken = Clock::now() - frame.sent;
    std::printf("frame %.4f %zu\n", taken.count(), frame.bytes);
    frames_.erase(found);
  }

  void give_up_on_old() {
    while (!frames_.empty() && Clock::now() - frames_.begin()->second.sent > kLostAfter) {
      std::puts("frame nan 0");
      frames_.erase(frames_.begin());
    }
    std::fflush(stdout);
  }

 private:
  struct Frame {
    Clock::time_point sent;
    size_t awaited, bytes;
  };
  size_t outputs_;
  std::map<std::int64_t, Frame> frames_;
};

template <class Message>
auto subscribe(Node& node, const char* topics, bool reliable) {
  std::vector<rcl_subscription_t*> made;
  for (auto& topic : words(topics)) made.push_back(node.subscription<Message>(topic, reliable));
  return made;
}

// Calls `serve` with each cloud, in a new message as rclcpp gives it.
template <class Serve>
void serve_clouds(Node& node, const std::vector<rcl_subscription_t*>& inputs, Serve serve) {
  while (!stopped) {
    node.wait(100ms);
    for (auto* input : inputs) {
      if (PointCloud2 cloud; take(input, &cloud)) serve(cloud);
    }
  }
}

// Calls `send` with a new stamp at `rate`, and times the answers on `clouds` and `scans`.
template <class Send>
void drive(Node& node, const char* clouds, const char* scans, double rate, Send send) {
  const auto cloud_outputs = subscribe<PointCloud2>(node, clouds, true);
  const auto scan_outputs = subscribe<LaserScan>(node, scans, true);
  while (!stopped && !node.connected()) node.wait(10ms);

  Pending pending(cloud_outputs.size() + scan_outputs.size());
  const std::chrono::nanoseconds period(std::int64_t(1e9 / rate));
  auto due = Clock::now() + 300ms;  // the other side may find us a little later
  auto stamp = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
  while (!stopped) {
    if (Clock::now() >= due) {
      due += period, stamp += period;
      builtin_interfaces::msg::Time time;
      time.sec = stamp / 1s, time.nanosec = (stamp % 1s).count();
      pending.sent(stamp.count());
      send(time);
    }
    node.wait(due - Clock::now());
    for (auto* output : cloud_outputs) {
      if (PointCloud2 got; take(output, &got)) pending.answered(got.header, got.data.size());
    }
    for (auto* output : scan_outputs) {
      if (LaserScan got; take(output, &got)) pending.answered(got.header, 4 * got.ranges.size());
    }
    pending.give_up_on_old();
  }
}

// What pcl_ros's VoxelGrid node does: copies the cloud into PCL, filters, and copies it back.
void filter_with_pcl(void* library, double leaf, PointCloud2& cloud, rcl_publisher_t* output) {
#define PCL(name) reinterpret_cast<decltype(&pcl_peer_##name)>(dlsym(library, "pcl_peer_" #name))
  auto* input = PCL(open)(cloud.data.data(), cloud.width, cloud.height, cloud.point_step);
  for (auto& f : cloud.fields) {
    // VoxelGrid gives each field four bytes, and overruns its heap if the last has eight.
    if (f.datatype < f.FLOAT64) PCL(add_field)(input, f.name.c_str(), f.offset, f.datatype, 1);
  }
  const std::uint8_t* data = nullptr;
  const int points = PCL(filter)(input, leaf, 0, 0, 0, 0, &data);
  if (points < 0) throw std::runtime_error(PCL(error)());
  cloud.height = 1, cloud.width = points, cloud.row_step = points * cloud.point_step;
  cloud.data.assign(data, data + cloud.row_step);
  publish(output, &cloud);
  PCL(close)(input);
}

void* opened(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (!library) throw std::runtime_error(dlerror());
  return library;
}

// From millimetres, with no padding between points, as the node under test has them.
PointCloud2 unprojected(const Image& image, const CameraInfo& info) {
  PointCloud2 cloud;
  cloud.header = image.header, cloud.width = image.width, cloud.height = image.height;
  for (const char* name : {"x", "y", "z"}) {
    auto& field = cloud.fields.emplace_back();
    field.name = name, field.offset = cloud.point_step, field.datatype = field.FLOAT32;
    field.count = 1, cloud.point_step += sizeof(float);
  }
  cloud.data.resize(size_t{cloud.point_step} * cloud.width * cloud.height);
  auto* point = reinterpret_cast<float*>(cloud.data.data());
  const float per_x = 1 / info.p[0], per_y = 1 / info.p[5], cx = info.p[2], cy = info.p[6];
  for (unsigned row = 0; row < image.height; ++row) {
    const auto* depths = reinterpret_cast<const std::uint16_t*>(&image.data[row * image.step]);
    for (unsigned column = 0; column < image.width; ++column, point += 3) {
      const float z = depths[column] ? depths[column] * 0.001f : NAN;
      point[0] = (column - cx) * per_x * z, point[1] = (row - cy) * per_y * z, point[2] = z;
    }
  }
  return cloud;
}

}  // namespace

extern "C" {

// Publishes the cloud on every input.
int hop_drive(const char* serialized, int size, const char* inputs, const char* clouds,
              const char* scans, int reliable, double rate) {
  return until_stopped("driver", [&](Node& node) {
    auto cloud = deserialized<PointCloud2>({serialized, serialized + size});
    std::vector<rcl_publisher_t*> publishers;
    for (auto& topic : words(inputs)) {
      publishers.push_back(node.publisher<PointCloud2>(topic, reliable));
    }
    drive(node, clouds, scans, rate, [&](const auto& stamp) {
      cloud.header.stamp = stamp;
      for (auto* publisher : publishers) publish(publisher, &cloud);
    });
  });
}

// Publishes the image and then its CameraInfo, in image_transport's order.
int hop_camera(const char* serialized_info, int info_size, const char* serialized, int size,
               const char* input, const char* clouds, const char* scans, int reliable,
               double rate) {
  return until_stopped("driver", [&](Node& node) {
    auto image = deserialized<Image>({serialized, serialized + size});
    auto info = deserialized<CameraInfo>({serialized_info, serialized_info + info_size});
    auto* images = node.publisher<Image>(input, reliable);
    auto* infos = node.publisher<CameraInfo>("camera_info", reliable);
    drive(node, clouds, scans, rate, [&](const auto& stamp) {
      image.header.stamp = info.header.stamp = stamp;
      publish(images, &image);
      publish(infos, &info);
    });
  });
}

// Computes nothing: once every input has sent a stamp, answers with `bytes` under that stamp.
int hop_relay(const char* inputs, int bytes) {
  return until_stopped("relay", [&](Node& node) {
    auto* output = node.publisher<PointCloud2>("output", true);
    const auto subscriptions = subscribe<PointCloud2>(node, inputs, false);
    PointCloud2 answer;
    answer.data.resize(bytes);
    size_t arrived = 0;
    serve_clouds(node, subscriptions, [&](const PointCloud2& cloud) {
      arrived = cloud.header == answer.header ? arrived + 1 : 1;
      answer.header = cloud.header;
      if (arrived == subscriptions.size()) publish(output, &answer);
    });
  });
}

int hop_pcl(const char* pcl_peer, double leaf) {
  return until_stopped("pcl", [&](Node& node) {
    void* library = opened(pcl_peer);
    auto* output = node.publisher<PointCloud2>("output", true);
    serve_clouds(node, subscribe<PointCloud2>(node, "input", false),
                 [&](PointCloud2& cloud) { filter_with_pcl(library, leaf, cloud, output); });
  });
}

// Makes each depth image's cloud and filters it in the same process, by the latest CameraInfo.
int hop_depth_pcl(const char* pcl_peer, double leaf) {
  return until_stopped("pcl", [&](Node& node) {
    void* library = opened(pcl_peer);
    auto* output = node.publisher<PointCloud2>("output", true);
    auto* images = node.subscription<Image>("input", false);
    auto* infos = node.subscription<CameraInfo>("camera_info", false);
    for (CameraInfo info; !stopped;) {
      node.wait(100ms);
      take(infos, &info);
      if (Image image; take(images, &image) && info.width) {
        auto cloud = unprojected(image, info);
        filter_with_pcl(library, leaf, cloud, output);
      }
    }
  });
}

}  // extern "C"
