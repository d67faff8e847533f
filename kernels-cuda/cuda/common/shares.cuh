// How a persistent grid shares out tiles of equally many steps, so that no worker stands idle.
//
// Workers, which are blocks or clusters, take whole tiles in turn. The steps of the tiles that would
// not fill a last round are cut into equal shares instead (stream-K). The workers that have parts of
// such a tile each leave their sums in the scratch, and the last to do so adds all up, in the order
// of their steps. So no worker waits for another, and the result does not depend on timing.
#pragma once

#include <cstdint>

namespace sparse {

// Some of a tile's steps.
struct Part {
  uint32_t tile;
  uint32_t first_step;
  uint32_t steps;
};

// The workers that have parts of one tile. Each has a slot in the scratch, and those are adjacent.
struct Team {
  uint32_t counter;
  uint32_t first_slot;
  uint32_t own_slot;
  uint32_t size;
};

// sparse-kernels mirrors this.
struct Shares {
  // Zero between kernels.
  uint32_t* counters;
  char* slots;
  uint32_t whole_tiles;
  // Those after the whole ones. They are fewer than the workers, and have fewer than 2^31 steps.
  uint32_t cut_tiles;
  // Of a tile.
  uint32_t steps;
  // The steps of cut tiles that a worker takes: from 1 to a tile's.
  uint32_t share;

  // A worker's parts are numbered from `first_turn`. Turns 0 and 1 are the ends of its share. Those
  // come first, so that adding them up is not left to the end.
  __device__ __forceinline__ uint32_t first_turn(uint32_t worker) const {
    return worker * share < cut_tiles * steps ? 0 : 2;
  }

  // Gives the part of this turn, and moves on. Returns false after the last.
  __device__ __forceinline__ bool take(uint32_t worker, uint32_t workers, uint32_t& turn,
                                       Part& part) const {
    if (turn >= 2) {
      part = {worker + (turn++ - 2) * workers, 0, steps};
      return part.tile < whole_tiles;
    }
    const uint32_t end = min((worker + 1) * share, cut_tiles * steps);
    const uint32_t tile = worker * share / steps + turn, tile_end = (tile + 1) * steps;
    const uint32_t start = max(worker * share, tile * steps);
    part = {whole_tiles + tile, start - tile * steps, min(end, tile_end) - start};
    turn = end > tile_end ? 1 : 2;
    return true;
  }

  // For a tile of which this worker has some steps, but not all.
  __device__ __forceinline__ Team team_of(uint32_t worker, uint32_t tile) const {
    const uint32_t cut = tile - whole_tiles;
    const uint32_t first = cut * steps / share, last = ((cut + 1) * steps - 1) / share;
    return {cut, first + cut, worker + cut, last - first + 1};
  }

  // One thread calls this, between two barriers of the threads that have filled its slot. If it
  // returns true, they may read the slots of the whole team.
  __device__ __forceinline__ bool is_last_to_arrive(uint32_t counter, uint32_t team_size) const {
    __threadfence();
    if (atomicAdd(counters + counter, 1u) + 1 < team_size) return false;
    counters[counter] = 0;
    __threadfence();
    return true;
  }
};

}  // namespace sparse
