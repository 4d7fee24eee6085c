"""Knowledge injection: long text becomes one attribute for each topic."""
