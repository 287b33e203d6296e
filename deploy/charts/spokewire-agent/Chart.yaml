apiVersion: v2
name: spokewire-agent
description: Connects a cluster that accepts no inbound connections to a Spokewire hub
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
