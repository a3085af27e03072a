"""The Kubernetes API: Tenant resources for the service, and watches, calls and a Lease for the controller.

A watch outlasts every outage, and no failure shows a credential. After a 429, nothing is sent until
`Retry-After` is over, and a watch goes on where it was.
"""
