hooks:
  preInstall: {job: {enabled: true}}
  postInstall: {job: {enabled: true}}
  preUpgrade: {job: {enabled: true}}
  postUpgrade: {job: {enabled: true}}
  preRollback: {job: {enabled: true}}
  postRollback: {job: {enabled: true}}
  preDelete: {job: {enabled: true}}
  postDelete: {job: {enabled: true}}
