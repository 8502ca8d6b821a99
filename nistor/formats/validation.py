"""Rewrites msgspec's validation errors as `field: cause`, without Python types or regexes."""

import re

_LOCATION = re.compile(r"(.*) - at `\$\.?(.*)`", re.DOTALL)
# The error of a `__post_init__` starts with the name of its field.
_FIELD_PREFIX = re.compile(r"(\w+): (.*)", re.DOTALL)
_MISSING_FIELD = re.compile(r"Object missing required field `(.*)`")
_CAUSES = {
    r"Expected `str` matching regex '\\\\S'": "must not be blank",
    r"Expected `str` matching regex .*": "has characters that are not allowed",
    r"Expected `(?:str|array)` of length >= 1": "must not be empty",
    r"Expected `str` of length <= (\d+)": r"must have at most \1 characters",
    r"Expected `array` of length <= (\d+)": r"must have at most \1 entries",
    r"Expected `(?:int|float)` >= (.+?)(?:\.0)?": r"must be at least \1",
    r"Expected `(?:int|float)` <= (.+?)(?:\.0)?": r"must be at most \1",
    r"Expected `(?:int|float)` > (.+?)(?:\.0)?": r"must be greater than \1",
    r"Expected `int(?: \| null)?`, got .*": "must be an integer",
    r"Expected `float(?: \| null)?`, got .*": "must be a number",
    r"Expected `.*`, got `null`": "a value is required",
}


def describe_validation_error(message: str, field: str = "") -> str:
    """Return `message` as `field: cause`. A location at the end of `message` replaces `field`.

    >>> describe_validation_error("Expected `int` <= 10 - at `$.max_attempts`")
    'max_attempts: must be at most 10'
    >>> describe_validation_error("Object missing required field `url`", "executor")
    'executor.url: a value is required'
    """
    if match := _LOCATION.fullmatch(message):
        message, field = match.groups()
    nested_field = ""
    if match := _MISSING_FIELD.fullmatch(message):
        nested_field, message = match[1], "a value is required"
    elif match := _FIELD_PREFIX.fullmatch(message):
        nested_field, message = match.groups()
    for pattern, cause in _CAUSES.items():
        if match := re.fullmatch(pattern, message):
            message = match.expand(cause)
            break
    path = ".".join(filter(None, (field, nested_field)))
    return f"{path}: {message}" if path else message
