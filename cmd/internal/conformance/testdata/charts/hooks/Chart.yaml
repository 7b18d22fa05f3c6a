apiVersion: v2
name: hooks
description: Every hook event, weight and delete policy, with crds/ and objects that are kept.
version: 1.0.0
appVersion: 2.0.0
