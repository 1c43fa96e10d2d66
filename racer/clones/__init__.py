"""Behavioural cloning from camera frames: training clones, driving them and comparing them with people."""
