"""Installs packages from conda-forge where there is no conda: conda_install.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

import rattler  # type: ignore[import-not-found]


async def install(prefix: str, packages: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
