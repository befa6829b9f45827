"""Makes a restorer's input from clean audio."""
