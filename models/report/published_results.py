"""The published results of Robinel and Puzenat (2011), verbatim. Success rates are percentages."""

TITLE = "Real Time Drunkness Analysis Through Games Using Artificial Neural Networks"

# Successes, failures, success rate and mean error.
TABLE_I = {
    "skyline": (129, 3, "97.73", "0.0587"),
    "snowmountain": (121, 5, "96.03", "0.0972"),
    "both tracks": (233, 25, "90.31", "0.1873"),
}

# Success rate by tolerance, and mean error.
TOLERANCES = ("0.10", "0.12", "0.14", "0.15", "0.16", "0.18", "0.20")
TABLES_II_AND_III = {
    "skyline": (("64.39", "77.27", "81.82", "84.85", "87.88", "90.15", "92.42"), "0.083860"),
    "snowmountain": (("56.91", "57.72", "63.41", "65.85", "68.29", "76.42", "79.67"), "0.1158"),
}

TOLERANCE = "0.20"  # of Tables IV and VI
TABLE_IV = (77, 22, "77.78", "0.0587")

TRANSFER_TOLERANCES = ("0.15", "0.20", "0.25")
TABLE_V = {
    "skyline → snowmountain": (("26.47", "82.35", "88.24"), "0.185407"),
    "snowmountain → skyline": (("40.62", "62.62", "71.88"), "0.226358"),
}

# Success rate and mean error, by window length in seconds. Figures 3 and 4 plot them.
TABLE_VI = {
    10: ("78.79", "0.155820"),
    15: ("77.27", "0.143969"),
    20: ("81.82", "0.142155"),
    30: ("84.09", "0.123291"),
    40: ("83.33", "0.125081"),
    50: ("87.88", "0.105408"),
}
