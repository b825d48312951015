"""What the scripts of this chapter share: a browser, MiniWoB in it, nets and demonstrations."""
