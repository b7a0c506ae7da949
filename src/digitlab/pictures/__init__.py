"""From a picture as people take it to the image that a network expects.

An exported model's predict.py is made of these modules, so they import nothing else of digitlab's.
"""
