"""A clone's trained parts: PilotNet for steering, and a speed profile.

Every module except `speed_profile` and `data_split` needs the `clone` extra.
"""
