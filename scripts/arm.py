"""Cross-compiles for 64-bit Arm on Debian for x86-64, and runs the result under QEMU."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from scripts import build
from scripts.environment import CACHE, ROOT, create, must, packages, prefix

FOLDER = build.BUILD / "aarch64"
TRIPLE = "aarch64-conda-linux-gnu"
#: What runs on this machine or is only headers, and what the Arm programs link with.
TOOLS, LIBRARIES = CACHE / "aarch64" / "tools", CACHE / "aarch64" / "libraries"
SYSROOT = LIBRARIES / TRIPLE / "sysroot"
#: This build of QEMU also emulates the programs that a program starts, and onnxfit starts ONNX Runtime.
QEMU = TOOLS / "bin" / "qemu-execve-aarch64"
EMULATION = {"QEMU_LD_PREFIX": str(SYSROOT), "QEMU_EXECVE": str(QEMU)}

TOOL_PACKAGES = [
    "binutils_impl_linux-aarch64",
    "qemu-execve-aarch64",
    "cli11",
    "inja",
    "tomlplusplus",
    "libprotobuf 3.21.12.*",
]
LIBRARY_PACKAGES = [
    *("sysroot_linux-aarch64 2.34.*", "libgcc-devel_linux-aarch64 15.*", "libstdcxx-devel_linux-aarch64 15.*"),
    *("bzip2", "fmt", "libjpeg-turbo", "libpng", "openssl", "reproc", "zlib"),
]
#: conda-forge's protobuf for Arm would need a newer system than many boards have.
DEBIAN_PACKAGES = ["libzip4", "libzip-dev", "libmimalloc2.0", "libmimalloc-dev", "libprotobuf32", "libprotobuf-dev"]


def settings() -> list[str]:
    return [
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        f"-DCMAKE_SYSROOT={SYSROOT}",
        f"-DCMAKE_CXX_COMPILER_TARGET={TRIPLE}",
        f"-DCMAKE_CXX_FLAGS=--gcc-toolchain={LIBRARIES}",
        *(f"-DCMAKE_{kind}_LINKER_FLAGS=-L{LIBRARIES / 'lib'}" for kind in ("EXE", "SHARED", "MODULE")),
        f"-DCMAKE_PREFIX_PATH={LIBRARIES};{TOOLS}",
        f"-DCMAKE_IGNORE_PATH={TOOLS}/lib/cmake/protobuf;{prefix()}/lib/cmake/protobuf",
        f"-DCMAKE_CROSSCOMPILING_EMULATOR={QEMU};-L;{SYSROOT};-E;LD_LIBRARY_PATH={LIBRARIES}/lib",
        *(f"-DCMAKE_{tool.upper()}={TOOLS}/bin/{TRIPLE}-{tool}" for tool in ("objcopy", "objdump", "strip")),
    ]


def unpack_debian_packages(scratch: Path) -> None:
    """With lists of its own, apt needs no root and changes nothing in the system."""
    (scratch / "partial").mkdir()
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}", "-oAPT::Architecture=arm64"]
    for words in (["update"], ["download", *DEBIAN_PACKAGES]):
        subprocess.run([*apt, "-oAPT::Architectures=arm64", "-oAPT::Sandbox::User=", *words], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        must("dpkg-deb", "--extract", package, scratch)
    for source, folder in (("usr/include", "include"), ("usr/lib/aarch64-linux-gnu", "lib")):
        shutil.copytree(scratch / source, LIBRARIES / folder, symlinks=True, dirs_exist_ok=True)
    must("patchelf", "--set-rpath", "$ORIGIN", LIBRARIES / "lib/libzip.so.4", LIBRARIES / "lib/libprotobuf.so.32")


def build_libonnx(scratch: Path) -> None:
    version = next(package.split()[1] for package in packages() if package.startswith("libonnx "))
    must("pip", "download", "--quiet", "--no-deps", "--no-binary", "onnx", "--dest", scratch, f"onnx=={version}")
    with tarfile.open(next(scratch.glob("onnx-*.tar.gz"))) as archive:
        archive.extractall(scratch / "onnx", filter="data")
    # Its build runs the protoc that lies beside the library.
    (LIBRARIES / "bin/protoc").symlink_to(TOOLS / "bin/protoc")
    build.quietly(
        *(
            "cmake",
            "--log-level=WARNING",
            "-G",
            "Ninja",
            "-S",
            next((scratch / "onnx").iterdir()),
            "-B",
            scratch / "out",
        ),
        *(f"-DCMAKE_CXX_COMPILER={prefix() / 'bin/clang++'}", "-DCMAKE_LINKER_TYPE=MOLD", *settings()),
        *("-DCMAKE_BUILD_TYPE=MinSizeRel", "-DCMAKE_POSITION_INDEPENDENT_CODE=ON", "-DONNX_USE_UNITY_BUILD=ON"),
        *("-DONNX_USE_PROTOBUF_SHARED_LIBS=ON", f"-DCMAKE_INSTALL_PREFIX={LIBRARIES}"),
    )
    build.quietly("ninja", "--quiet", "-C", scratch / "out", "install")


def install_toolchain() -> None:
    stamp = LIBRARIES / "packages.txt"
    wanted = "\n".join([*TOOL_PACKAGES, *LIBRARY_PACKAGES, *DEBIAN_PACKAGES, *packages(), *packages(from_pip=True)])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if shutil.which("apt-get") is None:
        sys.exit("error: the build for Arm takes some libraries from Debian 12; run it there, or in a container of it")
    create(TOOLS, TOOL_PACKAGES)
    create(LIBRARIES, LIBRARY_PACKAGES, "linux-aarch64")
    pip = ["pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_aarch64"]
    must(*pip, "--root-user-action=ignore", f"--target={LIBRARIES / 'wheels'}", *packages(from_pip=True))
    with tempfile.TemporaryDirectory() as scratch:
        unpack_debian_packages(Path(scratch))
        build_libonnx(Path(scratch))
    stamp.write_text(wanted)


def install(destination: Path) -> None:
    install_toolchain()
    runtime = [
        f"-DONNXRUNTIME_PACKAGE={LIBRARIES / 'wheels/onnxruntime'}",
        f"-DONNXRUNTIME_INCLUDE_DIR={next(prefix().glob('include/**/onnxruntime_cxx_api.h')).parent}",
    ]
    build.install(destination, False, FOLDER, [*settings(), *runtime, "-DONNXFIT_TESTS=OFF"])


def test_wheel(wheel: Path) -> None:
    """Fits a model, which also checks the result in ONNX Runtime, and then asks whether that fits."""
    with tempfile.TemporaryDirectory() as scratch:
        pip = ["pip", "install", "--quiet", "--no-deps", "--root-user-action=ignore", f"--target={scratch}"]
        must(*pip, "--only-binary=:all:", f"--platform={wheel.stem.rpartition('-')[2]}", wheel)
        onnxfit, fitted = [str(QEMU), f"{scratch}/onnxfit/native/bin/onnxfit"], f"{scratch}/fitted.onnx"
        must(*onnxfit, "fix", ROOT / "examples/recogniser.onnx", "-t", "myriad", "-o", fitted, **EMULATION)
        must(*onnxfit, "check", fitted, "-t", "myriad", **EMULATION)
