from protocol.session.forms import ConfirmationRequiredError, Override


def call_with_override(reason, function, *arguments):
    """Call `function` as an operator who reads any warning and then gives `reason`, if there is one."""
    try:
        return function(*arguments)
    except ConfirmationRequiredError as warning:
        return function(*arguments, override=Override(str(warning), reason))
