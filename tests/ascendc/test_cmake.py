"""A project that calls `find_package(ASC)`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import npusim
from npusim.ascendc.cmake_tool import package_folder

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="there is no cmake")

FILES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
find_package(ASC REQUIRED)
project(demo LANGUAGES ASC CXX)
add_library(kernels SHARED kernel.asc)
ascendc_compile_definitions(kernels PRIVATE -DSCALE=10)
target_compile_options(kernels PRIVATE $<$<COMPILE_LANGUAGE:ASC>:-O3 --cce-unknown-to-npusim>)
add_executable(demo main.cpp)
target_link_libraries(demo PRIVATE kernels platform)
""",
    "kernel.asc": """#include "kernel_operator.h"
__global__ __vector__ void mark(GM_ADDR out) { *(int*)out = SCALE * __NPU_ARCH__; }
void start(void* out) { mark<<<1, nullptr, nullptr>>>(out); }
""",
    "main.cpp": """#include <stdio.h>
#include "acl/acl.h"
void start(void* out);
int main(int count, char** arguments) {
  void* device = nullptr;
  int value = 0;
  aclrtMalloc(&device, 4, ACL_MEM_MALLOC_HUGE_FIRST);
  start(device);
  aclrtMemcpy(&value, 4, device, 4, ACL_MEMCPY_DEVICE_TO_HOST);
  printf("%d %s", value, arguments[count - 1]);
  return 3;
}
""",
}


def test_it_builds_and_runs_on_the_chip_of_its_architecture(tmp_path, monkeypatch):
    project = tmp_path / "my project"
    project.mkdir()
    monkeypatch.chdir(project)
    for name, text in FILES.items():
        Path(name).write_text(text)
    settings = [f"-DASC_DIR={package_folder()}", "-DCMAKE_ASC_ARCHITECTURES=dav-3510"]
    subprocess.run(["cmake", "-B", "build", *settings], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)

    def demo(options):
        env = {**os.environ, "NPUSIM_OPTIONS": options}
        return subprocess.run(["build/demo", "--last"], env=env, capture_output=True, text=True)

    done = demo("--json 'the report.json'")
    assert (done.returncode, done.stdout) == (3, "35100 --last")
    assert json.loads(Path("the report.json").read_text())["soc"] == npusim.load_soc("950").name
    done = demo("--soc 910b")
    assert done.returncode == 2
    assert "built for dav-3510, but Ascend910B1 is dav-2201" in done.stderr
