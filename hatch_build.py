"""Compile the reader of JSON lines at install time. Without a C compiler, the install goes on without it.

`python hatch_build.py` compiles it again in a checkout, which is needed after each change to its source.
"""

import shutil
import sysconfig
import tempfile
import zlib
from pathlib import Path

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

PACKAGE = "tensormill/episodes/streams"
SOURCE = Path(__file__).parent / "pipelines" / PACKAGE / "json_kernel.py"


def compile_kernel(folder, flags=()):
    """Compile the kernel in this folder, and return the path of the extension module.

    Its name holds a checksum of the source, so that `json_columns.py` never loads one that is out of date.
    """
    name = f"{SOURCE.stem}_{zlib.crc32(SOURCE.read_bytes()):08x}"
    source = shutil.copy(SOURCE, Path(folder, f"{name}.py"))
    module = f"{PACKAGE.replace('/', '.')}.{name}"
    extension = Extension(module, [str(source)], extra_compile_args=list(flags), extra_link_args=list(flags))
    extension.extra_compile_args.insert(0, "-g0")  # Debugging symbols would be most of the file.
    command = Distribution({"ext_modules": cythonize([extension], quiet=True)}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(folder)
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(module))


def put_in_checkout(compiled):
    """Older builds are deleted, not overwritten, because a running process may have one mapped."""
    for older in SOURCE.parent.glob(f"{SOURCE.stem}_*{sysconfig.get_config_var('EXT_SUFFIX')}"):
        older.unlink()
    return shutil.copy(compiled, SOURCE.parent)


class KernelHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        try:
            compiled = compile_kernel(self._folder.name)
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            self.app.display_warning(f"JSON lines will be read on the slower path, as compiling failed: {error}")
            return
        if version == "editable":
            put_in_checkout(compiled)
        else:
            build_data["force_include"][str(compiled)] = f"{PACKAGE}/{compiled.name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(put_in_checkout(compile_kernel(scratch)))
