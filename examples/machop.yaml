# All the data is invented: see README.md.
version: 1
tasks:
  products:
    left: data/catalogue.csv
    right: data/listings.csv
    labels: data/product_labels.csv
  suppliers:
    left: data/suppliers.csv
