apiVersion: v2
name: mete
description: An exact rate limiter, as a service
type: application
version: 0.1.0
