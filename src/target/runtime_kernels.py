"""Prints runtime_kernels.txt: the element types for which the installed ONNX Runtime has a CPU kernel.

Run it with the release that environment.yml names:

    pip install 'onnxruntime==1.32.*' && python src/target/runtime_kernels.py > src/target/runtime_kernels.txt
"""

import re
from collections import defaultdict

import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]

OLDEST_OPSET = 7
NO_LAST_VERSION = 2**31 - 1

# The element types that one kernel takes, by type variable.
Kernel = dict[str, set[str]]


def tensor_types(constraints: dict[str, list[str]]) -> Kernel:
    return {
        variable: {found[1] for name in names if (found := re.fullmatch(r"tensor\((\w+)\)", name))}
        for variable, names in constraints.items()
    }


def merged(kernels: list[Kernel]) -> list[Kernel]:
    """Joins kernels that differ in one variable only, so that the result allows no new combination."""
    rows: list[Kernel] = []
    for kernel in kernels:
        for row in rows:
            if row.keys() == kernel.keys() and sum(row[name] != kernel[name] for name in row) <= 1:
                row.update({name: row[name] | kernel[name] for name in row})
                break
        else:
            rows.append(dict(kernel))
    return rows if len(rows) == len(kernels) else merged(rows)


def text_of(kernel: Kernel) -> str:
    return " ".join(f"{name}={','.join(sorted(types))}" for name, types in sorted(kernel.items()) if types)


def main() -> None:
    registry = onnxruntime.capi._pybind_state
    versions = defaultdict(set)
    for schema in registry.get_all_operator_schema():
        if schema.domain == "":
            versions[schema.name].add(schema.since_version)

    kernels = defaultdict(list)
    for kernel in registry.get_all_opkernel_def():
        if kernel.domain != "" or kernel.provider != "CPUExecutionProvider":
            continue
        first, last = kernel.version_range
        known = versions[kernel.op_name]
        oldest = max((version for version in known if version <= OLDEST_OPSET), default=0)
        for version in known:
            # An open range serves only the version that it starts at.
            if version >= oldest and first <= version <= (first if last == NO_LAST_VERSION else last):
                kernels[kernel.op_name, version].append(tensor_types(kernel.type_constraints))

    print(f"# Written by runtime_kernels.py from ONNX Runtime {onnxruntime.__version__}.")
    for (op, version), found in sorted(kernels.items()):
        for row in merged(sorted(found, key=text_of)):
            print(f"{op}-{version} {text_of(row)}".rstrip())


if __name__ == "__main__":
    main()
