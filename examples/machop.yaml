# All the data is invented: see README.md.
version: 1
tasks:
  products:
    left: data/catalogue.csv
    right: data/listings.csv
    labels: data/product_labels.csv
  suppliers:
    left: data/suppliers.csv
    sources: [products, data/venues]  # a labelled task and a labelled folder
  hiring:
    preset: job-resume
    left: hiring/jobs.csv
    right: hiring/resumes
    labels: hiring/labels.csv
    matcher: sequenced
    injection: {classifier: rules}  # quicker than training the learned one
    transformer: {layers: 3, epochs: 4, max_length: 160, token_budget: 120000}
