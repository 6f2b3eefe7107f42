// Work that is captured once and replayed: while a graph is open, it takes that of every stream.
#pragma once

#include <stddef.h>

namespace npusim {

struct Graph;

// False if one is open already.
bool open_graph();
// Null if none is open.
Graph* close_graph();
// False while one is open.
bool replay(const Graph* graph);
// Writes a JSON list of the names of its tasks.
bool describe_graph(const Graph* graph, const char* path);
void destroy_graph(Graph* graph);

// Adds a task to the open graph, and gives room for what `run` will be passed. Null if none is
// open.
void* add_task(const char* name, void (*run)(const void*), size_t bytes);

// Does the work now, or leaves it to the open graph. It must hold only plain data.
template <class Work>
auto submit(const char* name, const Work& work) -> decltype(work()) {
  const auto run = [](const void* kept) { (*static_cast<const Work*>(kept))(); };
  void* room = add_task(name, run, sizeof work);
  if (room == nullptr) return work();
  __builtin_memcpy(room, &work, sizeof work);
  return {};
}

}  // namespace npusim
