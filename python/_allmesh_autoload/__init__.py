"""What `import torch` runs. It lies outside the package, so that it loads nothing unless asked."""

import os


def autoload() -> None:
    if os.environ.get("ALLMESH_REPLACE_GLOO", "").strip():
        import allmesh.torch  # noqa: F401  (which reads the setting)
