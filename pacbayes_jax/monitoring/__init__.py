"""Watching later rows for evidence that a certificate no longer holds."""

from ._monitor import Monitoring, monitor
