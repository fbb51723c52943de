"""A small ray-traced capture with its truth, for the demo and for tests.

It shares no rendering code with the fit, so that neither can hide the other's mistakes.
"""

from blur3d.extras import needs

with needs("deblur"):
    from blur3d.deblur.synthetic.film import make_capture
    from blur3d.deblur.synthetic.people import Walker, film_people
    from blur3d.deblur.synthetic.phones import PHONES, Phone, film_throws
    from blur3d.deblur.synthetic.stage import Stage
    from blur3d.deblur.synthetic.throws import Throw

__all__ = [
    "PHONES",
    "Phone",
    "Stage",
    "Throw",
    "Walker",
    "film_people",
    "film_throws",
    "make_capture",
]
