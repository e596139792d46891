// RUN: cluster
