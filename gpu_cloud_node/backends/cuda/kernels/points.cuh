// What the kernels of all stages work on.

// The last two are dropped points that may block a scan's beam: see stages/scan/blocked.py.
enum State : u8 { DROPPED, KEPT, GROUND, TOO_CLOSE, MASKED };
const int PASSED = -1;

// Starts each frame as zeros, and goes back to the host.
SHARED struct Report {
  int counts[COUNTERS];
  double room[32];  // for the stages' own structs: see Graph.report
};

// One output in one frame.
SHARED struct Branch {
  Report report;
  Report* host_report;
  int lengths[3];  // of the lists
  int count;       // of all inputs' points
  int row_size, uses_front;
  Column xyz[3];  // in a working row
};

// Arrays go by point number, which runs through all inputs.
SHARED struct Points {
  Branch* branch;
  u8* rows;     // working rows, with their coordinates; the input itself is never written
  Vector* xyz;  // in the output frame
  u8* state;
  int* chosen;  // the point that the first list takes in this one's place
  int* list;    // the numbers of the points that are left, in order; null until the voxel stage ends
  int* length;  // of the list
};

// One point on its way through the front and the point stages.
struct FrontStages;
struct Point {
  const u8* source;  // in the input
  u8* row;
  int datatype;                      // of the output's coordinates
  Vector origin;                     // the sensor's place in the cloud's frame
  Vector measured;                   // as the driver sent it
  Vector in_sensor;                  // after the front stages
  Vector xyz;                        // in the output's frame and type
  const FrontStages* front;          // what has moved it, or null
  const double* target_from_sensor;  // likewise
  int verdict;                       // PASSED, or the counter of the first test that it failed
  State dropped_as;                  // its state unless it has PASSED
};

__device__ u8* row_of(const Points& w, int point) { return w.rows + (i64)point * w.branch->row_size; }

// Counts the threads for which something happened. A barrier: the whole block has to call it.
__device__ void tally(const Points& w, int counter, bool happened) {
  int count = __syncthreads_count(happened);
  if (threadIdx.x == 0 && count) atomicAdd(&w.branch->report.counts[counter], count);
}

// Keeps the stream busy while a profile is queued, so that its events time kernels, not launches.
KERNEL hold(int cycles) {
  for (const i64 start = clock64(); clock64() - start < cycles;) {}
}
