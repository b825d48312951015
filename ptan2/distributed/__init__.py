"""Acting in another process while this one learns."""

from ptan2.distributed._source import ProcessSource

__all__ = ["ProcessSource"]
