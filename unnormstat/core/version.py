"""The package's version, which ``setup.cfg`` reads too."""

VERSION = "0.3.0"
