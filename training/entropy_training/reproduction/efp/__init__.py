"""The experiments of "Entropic Flow Policy", with ablations."""
