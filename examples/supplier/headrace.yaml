name: supplier
connections:
  supplier:
    type: sftp
    host: 127.0.0.1
    port: 8022
    user: shop
    password: {secret: supplier}
    host_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop
