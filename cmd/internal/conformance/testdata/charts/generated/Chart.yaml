apiVersion: v2
name: generated
description: Values that helm makes anew at each rendering, with and without lookup guards.
version: 1.0.0
appVersion: 2.0.0
