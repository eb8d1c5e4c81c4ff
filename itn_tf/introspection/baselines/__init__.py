"""The methods that Zhao et al. compare ITN with."""
