// Owned CUDA memory, and an allocator that spares Thrust a cudaMalloc in every algorithm.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <vector>

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T>
using Array = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <typename T>
Array<T> device_array(std::size_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return {static_cast<T*>(memory), cudaFree};
}

template <typename T>
Array<T> pinned_array(std::size_t count) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, count * sizeof(T)));
  return {static_cast<T*>(memory), cudaFreeHost};
}

// A block may be lent again while its last user still runs: all work is on one stream.
class CachedAllocator {
 public:
  using value_type = char;

  char* allocate(std::size_t size) {
    for (Block& block : blocks_) {
      if (!block.lent && block.size >= size) {
        block.lent = true;
        return block.memory.get();
      }
    }
    blocks_.push_back({device_array<char>(size), size, true});
    return blocks_.back().memory.get();
  }

  void deallocate(char* memory, std::size_t) {
    for (Block& block : blocks_) {
      if (block.memory.get() == memory) block.lent = false;
    }
  }

 private:
  struct Block {
    Array<char> memory;
    std::size_t size;
    bool lent;
  };
  std::vector<Block> blocks_;
};
