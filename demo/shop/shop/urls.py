from django.urls import path

from shop import views

urlpatterns = [
    path("", views.catalogue),
    path("products/<int:pk>", views.product),
    path("customers", views.sign_up),
    path("customers/<str:email>", views.customer),
    path("customers/<str:email>/buy/<int:product_pk>", views.buy),
    path("orders/<int:pk>", views.order),
    path("orders/<int:pk>/payment", views.payment),
    path("orders/<int:pk>/ship", views.ship),
]
