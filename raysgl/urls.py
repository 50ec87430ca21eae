"""Showing a URL without its secrets. Only the parts that are known to be harmless are kept."""

import re
from collections.abc import Iterable

HIDDEN = "***"
# In these, the name before the @ is a storage container, and no user.
_CONTAINER_SCHEMES = ("abfs", "abfss", "az", "wasb", "wasbs")
_WEB_SCHEMES = ("http", "https")

_CHAIN = re.compile(r"(::(?=[a-z][a-z0-9+.-]*://))")  # fsspec's, as in zip://folder::https://host/a.zip
_AUTHORITY = re.compile(r"[^/?#]*")
_HOST = re.compile(r"(localhost|\[[0-9a-fA-F:.]+\]|[\w-]+(\.[\w-]+)+)(:\d+)?|[\w-]+:\d+")
_PARAMETER = re.compile(r"([A-Za-z][\w.\[\]-]{0,39}=)[^=].*", re.DOTALL)
_PATH_PARAMETER = re.compile(r"(;[\w-]+=)[^/;]*")
# A folder of a web address that is a token: it follows a word that says so, or is a long mixture of letters and digits.
_PATH_TOKEN = re.compile(
    r"(?i:(?<=/token/)|(?<=/auth/)|(?<=/apikey/)|(?<=/secret/))[^/]{8,}(?=/)"
    r"|(?<=/)(?=[^/]*[A-Z])(?=[^/]*[a-z])(?=[^/]*[A-Za-z]\d+[A-Za-z]+\d)[\w.:=~%+-]{20,}(?=/)"
    r"|(?i:(?<=/token=)|(?<=/key=)|(?<=/sig=))[^/]+(?=/)"
)
_ORDINAL = re.compile(r"#\d{1,7}$")

_URL_IN_TEXT = re.compile(r"\b[a-zA-Z][\w+.-]{0,30}://\S*[^\s.,:;)'\"]")
_SPACED_USER_IN_TEXT = re.compile(r"(?<=://)[^/\s:]*:(?!\d+\b)(?! )[^/@\n]*@")
_QUERY_IN_TEXT = re.compile(r"([?&][\w.%\[\]-]+=)[^&\s'\"]*[^&\s'\".,:;)]")  # libraries quote a URL without its host


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def shown_url(location: str) -> str:
    """The scheme, host, port and path, and the names in the query. A path on a disk is shown as it is."""
    if not is_url(location):
        return location
    return "".join(map(_shown_link, _CHAIN.split(location)))


def shown_apart(locations: Iterable[str]) -> dict[str, str]:
    """How each location is shown. Those that differ only in a hidden part are numbered, from #2 on."""
    shown: dict[str, str] = {}
    taken: set[str] = set()
    counts: dict[str, int] = {}
    for location in dict.fromkeys(locations):
        name = plain = shown_url(location)
        while name in taken:
            counts[plain] = counts.get(plain, 1) + 1
            name = f"{plain}#{counts[plain]}"
        taken.add(name)
        shown[location] = name
    return shown


def redact(text: str) -> str:
    """A message, with each URL in it as `shown_url` gives it."""
    text = _SPACED_USER_IN_TEXT.sub(f"{HIDDEN}@", text)
    text = _URL_IN_TEXT.sub(lambda url: shown_url(url[0]), text)
    return _QUERY_IN_TEXT.sub(rf"\1{HIDDEN}", text)


def without_secrets(cell: str) -> str:
    """A table's cell, which may be a URL, or a text with some in it."""
    if "://" not in cell:
        return cell
    return shown_url(cell) if cell.partition("://")[0].isalnum() and " " not in cell else redact(cell)


def without_query(location: str) -> str:
    """For taking a name or a suffix from a location. Only a web address has a query that is no part of its name."""
    is_web = location.partition("://")[0].lower() in _WEB_SCHEMES
    return re.split(r"[?#]", location, maxsplit=1)[0] if is_web else location


def _shown_link(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    ordinal = found[0] if (found := _ORDINAL.search(rest)) else ""
    rest = _without_user(scheme.lower(), rest.removesuffix(ordinal))
    fragment = ""
    if scheme.lower() in _WEB_SCHEMES:
        rest, fragment, _ = rest.partition("#")
    place, question_mark, query = rest.partition("?")
    place = _PATH_PARAMETER.sub(rf"\1{HIDDEN}", place)
    if scheme.lower() in _WEB_SCHEMES:
        place = _PATH_TOKEN.sub(HIDDEN, place)
    if "://" in place:  # a proxy's, with another URL as its path
        place = _shown_link(place)
    parameters = "&".join(_shown_parameter(parameter) for parameter in query.split("&") if parameter)
    return f"{scheme}://{place}{question_mark}{parameters}{fragment and '#' + HIDDEN}{ordinal}"


def _without_user(scheme: str, rest: str) -> str:
    """A password may hold a slash that was not escaped. That shows as a host that cannot be one."""
    authority = _AUTHORITY.match(rest)[0]  # type: ignore[index]
    user, at, host = authority.rpartition("@")
    if scheme in _CONTAINER_SCHEMES and ":" not in authority:
        return rest
    may_go_on = ":" in authority or scheme in _WEB_SCHEMES
    if may_go_on and user != HIDDEN and not _HOST.fullmatch(host) and "@" in rest:
        return f"{HIDDEN}@{rest.rpartition('@')[2]}"
    return f"{HIDDEN}{rest[len(user) :]}" if at else rest


def _shown_parameter(parameter: str) -> str:
    """A parameter without a value may be a token itself."""
    named = _PARAMETER.fullmatch(parameter)
    return f"{named[1]}{HIDDEN}" if named else HIDDEN
