// The one download: rows go straight into pinned host memory, in whole coalesced words. A copy
// command could not do it without a second wait, since only the device knows the size.

KERNEL place_points(const Workspace w, int list) {
  const Frame& frame = *w.frame;
  FOR_EACH(place, frame.report.list_size[list]) {
    const int point = w.lists[list][place];
    store(row_of(frame, point), frame.xyz, w.xyz[point]);
  }
}

// With no list, the output is organised: every row, with NaN coordinates in those not kept.
__device__ u32 output_byte(const Workspace& w, const int* list, int place, int offset) {
  const Frame& frame = *w.frame;
  if (!list && w.state[place] != KEPT) {
    for (const Column& axis : frame.xyz) {
      const u32 byte = offset - axis.offset;
      if (byte < size_of(axis.datatype)) return (u8)(nan_bits(axis.datatype) >> 8 * byte);
    }
  }
  return row_of(frame, list ? list[place] : place)[offset];
}

// Returns the number of words written.
__device__ int pack_rows(const Workspace& w, const int* list, int count, u32* output) {
  const Frame& frame = *w.frame;
  const int step = frame.step, words = ((i64)count * step + 3) / 4;
  FOR_EACH(i, words) {
    int place = 4u * i / step, offset = 4u * i % step;
    u32 word = 0;
    if (list && offset + 4 <= step) {
      word = load_word(row_of(frame, list[place]) + offset);
    } else {
      for (int k = 0; k < 4 && place < count; ++k) {
        word |= output_byte(w, list, place, offset) << 8 * k;
        if (++offset == step) offset = 0, ++place;
      }
    }
    output[i] = word;
  }
  return words;
}

// The ground's rows follow the output's, at the next multiple of ALIGNMENT bytes.
KERNEL pack(const Workspace w, int list, int ground_list) {
  const Frame& frame = *w.frame;
  const int kept = frame.report.list_size[list];
  const int ground = ground_list == NO_LIST ? 0 : frame.report.list_size[ground_list];
  const int words = frame.organized ? pack_rows(w, nullptr, frame.count, frame.output)
                                    : pack_rows(w, w.lists[list], kept, frame.output);
  if (ground && frame.pack_ground) {
    const int unit = ALIGNMENT / 4;
    pack_rows(w, w.lists[ground_list], ground, frame.output + (words + unit - 1) / unit * unit);
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    Report report = frame.report;
    report.counts[COUNT_KEPT] = kept;
    report.counts[COUNT_GROUND] = ground;
    *w.host_report = report;
  }
}

// Keeps the stream busy while a profile is queued, so that its events time kernels, not launches.
KERNEL hold(const Workspace w, int cycles) {
  for (const i64 start = clock64(); clock64() - start < cycles;) {}
}
