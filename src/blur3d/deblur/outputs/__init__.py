"""What a fitted scene is turned into: pictures and videos, tables of motion, and plots."""
