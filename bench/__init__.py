"""Waybill and its peers on the same work. A case reports figures only once it has checked what arrived."""
