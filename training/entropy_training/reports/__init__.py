"""One offline HTML page for a run, a sweep, a comparison or a bag."""
