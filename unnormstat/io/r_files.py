"""R's workspaces and saved objects."""

from typing import Any

from unnormstat.core.errors import DataError, listing, warn
from unnormstat.io.formats.r_objects import MAKERS, Converter, Unread, parse
from unnormstat.io.remarks import keeps_remarks
from unnormstat.io.text import open_file, reading


@keeps_remarks
def read_rdata(path: Any, *, encoding: str | None = None) -> Any:
    """Read the data in one of R's files, with statnet's and igraph's networks as networkx graphs.

    It needs the package ``rdata``, which is in the extra ``files``, but not R. No code is run.

    Parameters
    ----------
    path : path or open file
        A ``.rda`` or ``.RData`` file from ``save``, or a ``.rds`` file from ``saveRDS``.
    encoding : str, optional
        That of text which the file does not mark. Files from before R 3.6 may need it.

    Returns
    -------
    dict or object
        The objects of a workspace by name, or the one object of a ``.rds`` file. A network keeps
        its names, attributes, direction, modes and unobserved dyads. A matrix or data frame becomes
        a DataFrame, a vector a Series, and a list a list, or a dict if its parts are named.

    Raises
    ------
    DataError
        If the file is not R's, or its one object is not data. In a workspace or a list, such an
        object is left out with a warning.

    Examples
    --------
    >>> import rdata
    >>> import pandas as pd
    >>> import unnormstat as us
    >>> rdata.write_rda("study.rda", {"answers": pd.DataFrame({"itch": [1.0, 0.0]})})
    >>> us.read_rdata("study.rda")["answers"]["itch"].tolist()
    [1.0, 0.0]
    """
    file = open_file(path, None)
    file.check_format("an R file")
    with reading(file):
        try:
            parsed = parse(file)
        except (NotImplementedError, RecursionError) as error:
            raise ValueError(f"{error}. In R, save the data that you need by themselves.") from None
        declared = parsed.extra.encoding
        is_ascii = declared in (None, "ANSI_X3.4-1968", "US-ASCII", "unknown")
        r = Converter(file, encoding or ("utf-8" if is_ascii else declared), MAKERS)
        if file.content.startswith(b"RD"):
            found = {name: r.part(item, name) for name, item in r.pairs(parsed.object).items()}
            result = {name: value for name, value in found.items() if value is not None}
        else:
            try:
                result = r.convert(parsed.object)
            except Unread as error:
                raise DataError(f"The object in {file.name} is not read: it is {error}.") from None
    if r.unread:  # this is about the file, and is no concern of a fit to what was read
        warn(f"These objects in {file.name} were not read: {listing(dict.fromkeys(r.unread))}.")
    return result
