#include "npusim/graphs.h"

#include <stdio.h>
#include <stdlib.h>

#include "cores.h"

namespace npusim {
namespace {

// What `run` is passed follows it.
struct alignas(max_align_t) Task {
  const char* name;
  void (*run)(const void*);
  Task* next;
};

Graph* capturing;

}  // namespace

struct Graph {
  Task* first = nullptr;
  Task** end = &first;
};

bool open_graph() {
  const DeviceLock lock;
  if (capturing != nullptr) return false;
  capturing = new Graph;
  return true;
}

Graph* close_graph() {
  const DeviceLock lock;
  Graph* graph = capturing;
  capturing = nullptr;
  return graph;
}

void* add_task(const char* name, void (*run)(const void*), size_t bytes) {
  const DeviceLock lock;
  if (capturing == nullptr) return nullptr;
  auto* task = static_cast<Task*>(malloc(sizeof(Task) + bytes));
  *task = {name, run, nullptr};
  *capturing->end = task;
  capturing->end = &task->next;
  return task + 1;
}

bool replay(const Graph* graph) {
  if (capturing != nullptr) return false;
  for (const Task* task = graph->first; task != nullptr; task = task->next) task->run(task + 1);
  return true;
}

bool describe_graph(const Graph* graph, const char* path) {
  FILE* file = fopen(path, "w");
  if (file == nullptr) return false;
  fputs("[", file);
  for (const Task* task = graph->first; task != nullptr; task = task->next) {
    fprintf(file, R"({"name": "%s"}%s)", task->name, task->next != nullptr ? ", " : "");
  }
  fputs("]\n", file);
  return fclose(file) == 0;
}

void destroy_graph(Graph* graph) {
  while (Task* task = graph->first) {
    graph->first = task->next;
    free(task);
  }
  delete graph;
}

}  // namespace npusim
