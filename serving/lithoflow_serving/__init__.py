"""The Ray Serve application that serves registered models and the flow solver over HTTP."""
