"""Neural networks.

The registry imports every model module, and importing torch takes seconds. A model module
therefore imports torch inside its functions.
"""
