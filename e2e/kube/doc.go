// Package kube tests the images, the Helm chart and the Grafana dashboard.
// Its tests run only on Linux, since they run the images' programs.
package kube
