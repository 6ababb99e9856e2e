"""Files as people save them become rows that `fit` accepts. Nothing here is public.

A file goes from bytes (`_bytes`) through its format's reader (`_formats`) to a `Sheet` of cells.
`_read` and `_answers` give the columns their roles, and `tables` types them as it does a frame's.
"""

import lazy_loader

# Lazy, so that the command can build its --help without pyarrow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
