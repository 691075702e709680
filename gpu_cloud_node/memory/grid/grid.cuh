// What the grid's kernels work on. method.py has the constants, and says what the members mean.

struct Ray {
  float range, z, slope;
  short row;
  u8 kind, is_step, traits, up, down;
  u8 down_in_fan;  // before the fans are compared; until then `traits` is HIT plus the links
};

struct Drop { float last, sinks, lands, slope, level; };

// A sensor's scratch memory. What lies before `drops` is set before each frame.
struct RangeImage {
  u64 pixels[FANS][ROWS];  // the nearest point's range above its number; all ones if there is none
  Drop drops[FANS];
  Ray rays[FANS][ROWS];
  short nearest[FANS][ROWS];
  int lengths[FANS];
};
static_assert(sizeof(RangeImage) <= IMAGE_BYTES, "kernels.py");

SHARED struct Eye {
  RangeImage* image;
  int* polar;  // the floor as cells [fan, range]
  float x, y, foot;
  int z;
};

SHARED struct View {
  const float4* ends;
  const u8* tags;
  const int* count;
  Eye eyes[MAX_INPUTS];
  int sensors;
  int moved[2];  // cells since the last frame
  int shift[2];  // where the window's first column and row are stored; they wrap around
  float corner[3];
  float floor_from, floor_top, lowest, highest;
  int from_foot, doubts_ground;
  float step, grade;
  int is_still, ticks;
  float4* cloud;  // on the host
  int room;       // for its points
};

// They start each frame as zeros.
SHARED struct Counts {
  int points[MAX_INPUTS];
  int pixels[MAX_INPUTS];
  int columns;
};

SHARED struct Grid {
  const View* view;
  Counts* counts;
  int* row_counts;  // of voxels and of drops, in turn; zeros too
  int* report;      // on the host: the cloud's points, and `Picture.underfoot`
  // By slot:
  int* floor;
  u32* used;    // a bit for each layer that holds a voxel
  i64* voxels;  // [slot, layer]
  i64* hits;    // likewise; zeros between frames
  // By cell:
  u8* cells;     // as an OccupancyGrid has them
  u32* sure;     // a bit for each layer that holds an obstacle
  int* starts;   // its first point in the cloud
  int* columns;  // the cells with any layer in use, in no order
  int side, bins, layers, thickness;
  float resolution, per_mm, per_place, reach, metres;
};

__device__ int slot_of(const Grid& grid, int cell) {
  const int* shift = grid.view->shift;
  return (cell / grid.side + shift[1]) % grid.side * grid.side + (cell + shift[0]) % grid.side;
}
