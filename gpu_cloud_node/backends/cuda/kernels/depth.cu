// Makes the points of depth images, as cloud/depth.py does. blockIdx.y is the input.

SHARED struct Depth {
  const u8* depths;
  const u8* colors;
  u32* points;
  int width, height;  // 0 for an input that is no depth image
  int in_metres, channels, blue_green_red[3];
  float cx, cy, scales[3];
  float edge_steps[2];  // per column and per row; 0 is off
};

__device__ float depth_at(const Depth& image, int pixel) {
  return image.in_metres ? ((const float*)image.depths)[pixel] : ((const unsigned short*)image.depths)[pixel];
}

// The device flushes denormals, which NumPy keeps, so the rare tiny product goes through float64.
__device__ u32 product_bits(u32 a, u32 b) {
  const u32 bits = __float_as_uint(__uint_as_float(a) * __uint_as_float(b));
  return bits << 1 || !(a << 1) || !(b << 1) ? bits : narrow(widen(a) * widen(b));
}

__device__ u32 coordinate_bits(float offset, float depth, float scale) {
  return product_bits(product_bits(__float_as_uint(offset), __float_as_uint(depth)), __float_as_uint(scale));
}

__device__ bool hangs(const Depth& image, int pixel, int stride, float depth, float step) {
  const float before = depth_at(image, pixel - stride), after = depth_at(image, pixel + stride);
  const float near = fminf(before, after), far = fmaxf(before, after), gap = depth * step;
  return near > (float)LEAST_DEPTH && depth > near && depth - near > gap && far - depth > gap;
}

KERNEL unproject(const Depth* images) {
  const Depth& image = images[blockIdx.y];
  FOR_EACH(pixel, image.width * image.height) {
    const int row = pixel / image.width, column = pixel - row * image.width;
    const float depth = depth_at(image, pixel);
    bool usable = image.in_metres ? __float_as_uint(depth) << 1 < 0xff000000u : depth != 0;
    if (usable && image.edge_steps[0] > 0) {
      if (column > 0 && column < image.width - 1) usable = !hangs(image, pixel, 1, depth, image.edge_steps[0]);
      if (row > 0 && row < image.height - 1) usable &= !hangs(image, pixel, image.width, depth, image.edge_steps[1]);
    }
    u32* point = image.points + pixel * (image.channels ? 4 : 3);
    const u32 nan = nan_bits(FLOAT32);
    point[0] = usable ? coordinate_bits(column - image.cx, depth, image.scales[0]) : nan;
    point[1] = usable ? coordinate_bits(row - image.cy, depth, image.scales[1]) : nan;
    point[2] = usable ? product_bits(__float_as_uint(depth), __float_as_uint(image.scales[2])) : nan;
    if (image.channels) {
      const u8* color = image.colors + pixel * image.channels;
      const int* places = image.blue_green_red;
      point[3] = color[places[0]] | color[places[1]] << 8 | color[places[2]] << 16;
    }
  }
}
