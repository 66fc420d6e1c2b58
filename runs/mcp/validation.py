"""Checks arguments against a tool's JSON schema, and reports faults as pydantic does."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from pydantic_core import (
    InitErrorDetails,
    PydanticCustomError,
    SchemaValidator,
    ValidationError,
    core_schema,
)
from referencing import Registry
from referencing.exceptions import Unresolvable

MAX_FAULTS = 10


def validator_of(schema: dict[str, Any], secret: Collection[str]) -> SchemaValidator:
    """Raises jsonschema's SchemaError for a schema that is itself wrong."""
    dialect = validator_for(schema, default=Draft202012Validator)
    dialect.check_schema(schema)
    checker = dialect(schema, registry=Registry())  # the default one would fetch any $ref

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        faults = []
        try:
            for error in islice(checker.iter_errors(arguments), MAX_FAULTS):
                path = tuple(error.absolute_path)
                # Most messages quote the value.
                is_secret = path[0] in secret if path else secret and error.validator != "required"
                text = f"does not satisfy {error.validator!r}" if is_secret else error.message
                faults.append(_fault(path, text[:300]))
        except Unresolvable as error:
            faults.append(_fault((), f"the tool's schema refers to {error.ref}, outside itself"))
        if faults:
            raise ValidationError.from_exception_data("arguments", faults)
        return arguments

    anything = core_schema.dict_schema(core_schema.str_schema())
    return SchemaValidator(core_schema.no_info_after_validator_function(check, anything))


def _fault(path: tuple[str | int, ...], text: str) -> InitErrorDetails:
    kind = PydanticCustomError("json_schema", "{text}", {"text": text})
    return InitErrorDetails(type=kind, loc=path, input=None)
