"""What the other packages need from this one, besides its public names. It is not for users."""

from ._fit import rebuilt_network
