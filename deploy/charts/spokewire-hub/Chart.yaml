apiVersion: v2
name: spokewire-hub
description: Reaches a fleet of clusters that accept no inbound connections, and governs their TLS
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
