"""The parts of a request and of its answer: hosts, paths, headers, cookies and origins."""
