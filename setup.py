"""Compiles the hot path with mypyc, and puts the examples into the package. pyproject.toml has the rest.

WAYSTATION_INTERPRETED=1    compiles nothing
WAYSTATION_INTERPRETED=0    fails if there is no C compiler
MYPYC_OPT_LEVEL=0           compiles sooner, to slower code
WAYSTATION_PROFILE=generate compiles code that counts its branches, in each process that exits normally
WAYSTATION_PROFILE=use      compiles with those counts (GCC)

With no C compiler the package is installed interpreted. With one, a failed compile fails the install.

Compiled code differs from the same source when it is interpreted:

- Annotations are enforced, `i64` wraps silently, and classes take no monkeypatches.
- A variable has one type, so each `except` clause of another type needs its own name.
- Recursion has no limit, so every codec caps its nesting.
- Never compare a tuple of fixed size with `is`. A local variable is dropped at its last use.
- An `i64` attribute of a class with interpreted subclasses must never be -113, which means "unset".
- `BytesWriter.append` is direct only for a `u8`, and a library function only if a `Final` holds it.
  `python -m bench.instructions --keep` shows calls into the interpreter.
"""

import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import ClassVar

from setuptools import Command, Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError, FileError, PlatformError

PACKAGE = Path("src/waystation")
OPT_LEVEL = os.environ.get("MYPYC_OPT_LEVEL", "2")
WORK = Path(f"build/mypyc-{sys.implementation.cache_tag}-O{OPT_LEVEL}")

# A folder stands for every module below it.
COMPILED = (
    "model",
    "runtime",
    "wire",
    "core",
    "network",
    "protocols",
    "store/journal",
    "store/file_pages.py",
    "store/memory.py",
    "store/spool.py",
    "store/spool_index.py",
    "management/bulk_operations.py",
    "management/local_client.py",
    "management/rights.py",
    "management/views.py",
    "server/loop_driver.py",
    "server/sockets.py",
    *(f"client/{name}.py" for name in ("arguments", "audit", "compose", "engine", "outbox", "socket_state")),
    *(f"client/{name}.py" for name in ("subscription", "work")),
    # A million of ActiveMQ's messages pass through these, and one subclasses a compiled class.
    *(f"switch/kahadb/{name}.py" for name in ("backlog", "index", "journal", "message_store", "openwire")),
    *(f"switch/kahadb/{name}.py" for name in ("pages", "records", "replay")),
)

# The exceptions in those folders. No message passes through them, so compiling would only cost time and memory.
INTERPRETED = (
    "model/settings",
    "model/uri.py",
    "network/diagnostics/views.py",
    "network/diagnostics/why",
    "store/journal/descriptors.py",
    "store/journal/liveness.py",
    "store/journal/repair.py",
    "store/journal/sign_of_life.py",
    "store/journal/store_lock.py",
)

# Most of a seed's time is spent in these. Its features stay interpreted.
SIMULATOR = ("applications", "checkers", "clients", "copies", "disk", "distant_store", "ledger", "leftovers")
SIMULATOR += ("loop", "node", "process", "world")

# Half of what mypyc writes is for when a call fails. Told so, the compiler moves that away from the code that runs,
# which then takes fewer cache lines, and less of the file has to be in memory.
FAILURE_PATHS = """
struct _object;
__attribute__((cold)) void CPy_AddTraceback(const char *, const char *, int, struct _object *);
__attribute__((cold)) void CPy_AttributeError(const char *, const char *, const char *, const char *, int,
                                              struct _object *);
__attribute__((cold)) void CPy_TypeError(const char *, struct _object *);
__attribute__((cold)) void CPy_TypeErrorTraceback(const char *, const char *, int, struct _object *, const char *,
                                                  struct _object *);
"""

# Each flag is used if the compiler accepts it.
OPTIONAL_FLAGS = (
    "-flto=auto",  # one C file lets the compiler inline across modules, and this spreads it over every core
    f"-include{WORK}/failure_paths.h",
    "-fno-plt",  # one jump less for each call into Python
    "-Wno-misleading-indentation",  # this check takes minutes on a file so long
)

PROFILE = WORK.resolve() / "profile"
OPTIONAL_FLAGS += {
    # A broker's turn runs through much code once, and little of it in loops, so small code is fast code.
    "": ("-fno-align-functions", "-fno-align-jumps", "-fno-partial-inlining", "-fno-inline-functions"),
    "generate": (f"-fprofile-generate={PROFILE}",),
    # A function that has changed since it was counted gets a warning, and no profile.
    "use": ("-Wno-error", "-fprofile-correction", f"-fprofile-use={PROFILE}"),
}[os.environ.get("WAYSTATION_PROFILE", "")]

# The loader reads the whole table of relocations, and packing shrinks it by 600 KiB. An older glibc, such as
# manylinux's, cannot load the result, even where the linker accepts the flag.
LIBC, LIBC_VERSION = platform.libc_ver()
if LIBC == "glibc" and tuple(map(int, LIBC_VERSION.split(".")[:2])) >= (2, 36):
    OPTIONAL_FLAGS += ("-Wl,-z,pack-relative-relocs",)


def modules_in(names: tuple[str, ...]) -> set[Path]:
    modules: set[Path] = set()
    for path in (PACKAGE / name for name in names):
        if not path.exists():
            raise FileError(f"setup.py lists {path}, which does not exist")
        modules.update(path.rglob("*.py") if path.is_dir() else [path])
    return modules


def hot_modules() -> list[str]:
    modules = modules_in(COMPILED) - modules_in(INTERPRETED)
    return sorted(str(module) for module in modules if module.name != "__init__.py")


def compile_extensions(extensions: list[Extension], flags: list[str]) -> list[Path]:
    """Builds in a folder of its own, so that a failure leaves nothing in the package."""
    extensions[0].extra_compile_args = extensions[0].extra_compile_args + flags  # mypyc's extensions share one list
    extensions[0].extra_link_args = flags
    command = build_ext(Distribution({"ext_modules": extensions}))
    command.build_lib, command.build_temp, command.parallel = str(WORK / "lib"), str(WORK / "objects"), os.cpu_count()
    command.force = True  # it would not notice other flags
    command.ensure_finalized()
    command.run()
    return [Path(output) for output in command.get_outputs()]


def compiler_accepts(flags: list[str]) -> bool:
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "probe.c").write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return NULL; }\n")
    try:
        compile_extensions([Extension("probe", [str(WORK / "probe.c")])], flags)[0].unlink()
    except (BaseError, CCompilerError):
        return False
    return True


def compile_modules(modules: list[str]) -> list[Path]:
    from mypyc.build import mypycify

    # An isolated build has none of the libraries that the interpreted layers import.
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", f"--cache-dir={WORK}/cache"]
    extensions = mypycify(
        options + modules,
        opt_level=OPT_LEVEL,
        debug_level="0",
        group_name="waystation.compiled",
        target_dir=str(WORK / "c"),
    )
    (WORK / "failure_paths.h").write_text(FAILURE_PATHS)
    return compile_extensions(extensions, [flag for flag in OPTIONAL_FLAGS if compiler_accepts([flag])])


class CompileAllOrNothing(build_ext):
    """Compiled modules call each other directly, so a package with only some of them would not import."""

    def run(self) -> None:
        target = Path("src" if self.inplace else self.build_lib)
        for stale in list((target / "waystation").rglob("*" + sysconfig.get_config_var("EXT_SUFFIX"))):
            stale.unlink()
        for built in self._compile():
            shutil.copy(built, target / built.relative_to(WORK / "lib"))

    def _compile(self) -> list[Path]:
        interpreted = os.environ.get("WAYSTATION_INTERPRETED")
        if interpreted == "1":
            return []
        if not compiler_accepts([]):
            if interpreted == "0":
                raise PlatformError("a compiled build needs a C compiler and Python.h")
            self.warn("there is no C compiler, or no Python.h: Waystation will run interpreted")
            return []
        try:
            return compile_modules(hot_modules())
        except (BaseError, CCompilerError, SystemExit):  # mypyc exits after it prints its errors
            self.warn("compiling failed. To install without compiling, which runs slower, set WAYSTATION_INTERPRETED=1")
            raise


class BuildSimulator(Command):
    """Makes build/simulator: a copy of the broker and the simulator, compiled as one. Long runs are faster there."""

    user_options: ClassVar = []

    def initialize_options(self) -> None:
        self.target = Path("build/simulator")

    def finalize_options(self) -> None:
        shutil.rmtree(self.target, ignore_errors=True)

    def run(self) -> None:
        for package in (PACKAGE, Path("simulator")):
            shutil.copytree(package, self.target / package.name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
        for built in compile_modules(hot_modules() + [f"simulator/{name}.py" for name in SIMULATOR]):
            shutil.copy(built, self.target / built.relative_to(WORK / "lib"))


class AddExamples(build_py):
    """`waystation demo` runs the files in examples/."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "waystation/examples")
            shutil.copytree(
                "examples", target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "data")
            )


class PlatformDistribution(Distribution):
    """The extensions are only listed while they are built, since listing them runs mypyc."""

    def has_ext_modules(self) -> bool:
        return True


COMMANDS = {"build_ext": CompileAllOrNothing, "build_py": AddExamples, "build_simulator": BuildSimulator}
setup(distclass=PlatformDistribution, cmdclass=COMMANDS)
