"""Small inputs that the tests make themselves. Each pipeline's module has `settings(folder)`, which writes
inputs into the folder and returns the keywords that `tensormill.build` takes for them.
"""
